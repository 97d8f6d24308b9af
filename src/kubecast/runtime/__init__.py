"""What every service process needs: logs, supervision and heartbeats."""
