"""What does this text say? Sections, sentences, labellers and de-identification."""
