"""Who may do what."""

from enum import StrEnum


class Role(StrEnum):
    MONITOR = "monitor"
    SENDER = "sender"
    VIEWER = "viewer"
    CLINICIAN = "clinician"
    ADMINISTRATOR = "administrator"


ADMINISTER = (Role.ADMINISTRATOR,)
CHANGE = (Role.CLINICIAN, *ADMINISTER)
READ = (Role.VIEWER, *CHANGE)
SEND = (Role.SENDER, *CHANGE)
MONITOR = (Role.MONITOR, *READ)
