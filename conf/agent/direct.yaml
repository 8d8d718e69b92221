name: direct
path: null
