"""Losses, optimizers and schedules, each one formula. Its keyword-only parameters are the user's arguments."""
