"""The settings, read and checked once at start-up.

`environment` reads the variables, `accounts` describes one account, `groups` several, and `accounts_file` reads
FOLIOCAST_CONFIG.
"""

from foliocast.settings.accounts import AccountSettings
from foliocast.settings.environment import Settings, read_settings, throwaway_settings
from foliocast.settings.groups import GroupSettings

__all__ = ["AccountSettings", "GroupSettings", "Settings", "read_settings", "throwaway_settings"]
