"""The settings: `environment` reads and checks them once at start-up, and `accounts` the accounts that they name."""

from foliocast.settings.accounts import AccountSettings
from foliocast.settings.environment import Settings, read_settings, throwaway_settings

__all__ = ["AccountSettings", "Settings", "read_settings", "throwaway_settings"]
