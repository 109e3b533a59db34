"""Setting up, running and inspecting sites."""
