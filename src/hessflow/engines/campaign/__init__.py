"""Campaigns on FireWorks.

FireWorks schedules and runs the jobs. These modules add what it leaves out: a task that is safe
on any worker, submission without duplicates, and recovery from dead workers and outages.
"""
