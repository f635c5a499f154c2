"""From a user's input to binned columns on a device."""
