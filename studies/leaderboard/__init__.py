"""The leaderboard: every method on four data sets, under one measure."""
