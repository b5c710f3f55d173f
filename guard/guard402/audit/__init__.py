"""What the chain shows about payments already made. Pure."""
