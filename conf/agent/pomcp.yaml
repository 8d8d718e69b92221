name: pomcp
