"""What a silo's administrator does: register data, approve jobs, answer proposals, back up and
restore.
"""
