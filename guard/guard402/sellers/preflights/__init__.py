"""Whether an endpoint is fit to pay."""
