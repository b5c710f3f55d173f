"""What all of a gateway's connections use."""

from dataclasses import dataclass

from guard402.serving.gateway.certificates import Authority
from guard402.serving.gateway.hops import Hops
from guard402.serving.gateway.options import Options
from guard402.serving.gateway.tokens import Tokens
from guard402.serving.gateway.upstream import Pool


@dataclass(frozen=True, slots=True)
class Shared:
    options: Options
    authority: Authority
    tokens: Tokens
    pool: Pool
    hops: Hops
