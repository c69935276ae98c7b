"""What a person is shown in order to label chips, and the page that holds it in one file."""
