from hypothesis import given
from hypothesis import strategies as st

from guard402.model.request import describe_request


def upload(boundary, content, step):
    body = b"--%s\r\n\r\n%s\r\n--%s--" % (boundary, content, boundary)
    headers = {"content-type": f"multipart/form-data; boundary={boundary.decode()}"}
    chunks = [body[at : at + step] for at in range(0, len(body), step)]
    return describe_request("POST", "https://a.test/", headers, chunks).identity


@given(st.binary(max_size=40), st.integers(1, 50), st.integers(1, 50))
def test_an_upload_is_the_same_under_any_boundary_and_chunking(content, first, second):
    assert upload(b"aaaa1111", content, first) == upload(b"zz99", content, second)
    assert upload(b"aaaa1111", content, first) != upload(b"aaaa1111", content + b"!", first)


def test_a_key_is_scoped_to_its_origin():
    def identity(url):
        return describe_request("GET", url, {"idempotency-key": "k"}).identity

    assert identity("https://a.test/x") == identity("https://A.test:443/y")
    assert identity("https://a.test/x") != identity("https://b.test/x")


def test_names_for_a_request_leave_out_its_secrets():
    request = describe_request("get", "https://me:pw@a.test/x?key=s3cret#part")
    assert (request.endpoint, request.url) == (
        "GET https://a.test/x",
        "https://a.test/x?key=s3cret",
    )
    assert "s3cret" not in repr(request)
