"""Guard, Agent, Run, the config and the keys: what users hold, wired from the layers below."""
