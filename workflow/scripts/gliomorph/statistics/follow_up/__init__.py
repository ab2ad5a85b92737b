"""Volume change, response classes and forecasts over real time."""
