"""Calculations on the force interface. They know nothing of jobs or stores."""
