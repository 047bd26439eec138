"""The settings schema and the config file reader."""
