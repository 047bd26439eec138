"""The panel's HTTP routes, one module per subject. Each module exports an aiohttp `routes` table."""
