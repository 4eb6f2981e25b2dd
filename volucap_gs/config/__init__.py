"""Settings, profiles and the studio settings file."""
