name: wsls
