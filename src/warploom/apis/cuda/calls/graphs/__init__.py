"""Building, capturing, inspecting and launching graphs."""
