"""What runs only under the `locust` command, on our locustfiles or a user's own."""
