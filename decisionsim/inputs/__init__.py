"""Tables, maps and images, in the forms that people save them."""
