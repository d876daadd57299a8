"""Running a pass's ops again, for slopes, terms and checks."""
