"""The store for a fleet: one PostgreSQL schema, shared by every machine."""
