"""From a user's files to a checked `Request`.

`single` reads the files that a user names. `study_index` sorts whole folders into studies, and `from_folder` reads one
of those with its priors. Both end in `checks`.
"""
