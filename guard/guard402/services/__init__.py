"""Clients of the hosted services that give second opinions. api/ hands them a courier that pays."""
