import pytest

from guard402 import GuardError, Policy


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"per_dya": 5}, 'Did you mean "per_day"'),
        ({"hosts": {"a.test": {"rotating_payees": True}}}, 'Did you mean "rotating_payee"'),
        ({"networks": ["bsae"]}, 'Did you mean "base"'),
        ({"networks": ["https://base.test"]}, "Unknown network"),
        ({"per_day": "-1"}, "per_day: .* not a dollar amount"),
        ({"deny_hosts": ["a b"]}, "not a host"),
        ({"deny_payees": ["0x12"]}, "not an EVM or Solana address"),
        ({"payments_per_minute": 0}, "payments_per_minute"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(GuardError, match=message):
        Policy(**settings)


def test_the_defaults_are_safe():
    policy = Policy()
    assert (policy.per_payment, policy.per_day, policy.max_validity) == (1, 10, 600)
