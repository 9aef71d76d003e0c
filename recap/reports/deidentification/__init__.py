"""Takes names, ids, dates, signatures and notifications out of reports. It is not de-identification."""
