"""Whether an endpoint asks what its listing claims."""
