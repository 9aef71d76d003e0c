"""Rule-based de-identification: scrubs protected health information (PHI) from the text of reports.

It is a best effort to keep names out of vocabularies and drafts. It is no guarantee and does not meet HIPAA's Safe
Harbor standard: a name with no cue, an address or an age can survive, so scrubbed text is still patient data.

`scrubbing` runs two steps. Tagging (`dates_and_ids`, `names`) replaces each span of PHI with one character that
names its category. `redaction` then removes the tags, with the signatures and notifications around them.
"""
