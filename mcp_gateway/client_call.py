"""The MCP client behind one call of a tool: what the audit trail calls it, and how its user can be asked."""

from dataclasses import dataclass

from mcp import types
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from mcp_gateway.callers import Context
from schemas.errors import printable

LONGEST_NAME = 40


@dataclass(frozen=True, slots=True)
class ClientCall:
    """For the tools that trade."""

    context: Context
    params: types.CallToolRequestParams
    reached_by: str
    """As in `Caller`."""
    group: str | None

    @property
    def by(self) -> str:
        """Such as "claude-code 2.1 on stdio". The name is the client's own claim."""
        who = f"{self._name() or 'an agent'} {self.reached_by}"
        return who if self.group is None else f"{who}, in the group {self.group}"

    @property
    def is_asked_by_result(self) -> bool:
        """Since 2026 a question is the call's result, and the client calls again with the answer."""
        return self.context.protocol_version in MODERN_PROTOCOL_VERSIONS

    @property
    def brings_answer(self) -> bool:
        return self.params.input_responses is not None or self.params.request_state is not None

    @property
    def can_show_form(self) -> bool:
        capabilities = self.context.session.client_capabilities
        elicitation = None if capabilities is None else capabilities.elicitation
        if elicitation is None:
            return False
        offers_form = elicitation.form is not None or elicitation.url is None  # naming no mode means forms
        return offers_form and (self.is_asked_by_result or self.context.session.can_send_request)

    def _name(self) -> str:
        handshake = self.context.session.client_params
        if handshake is None:
            return ""
        name = f"{handshake.client_info.name} {handshake.client_info.version}".strip()
        escaped = printable(name, LONGEST_NAME)
        return printable(escaped, LONGEST_NAME)  # cut again, since an escape is longer than its character
