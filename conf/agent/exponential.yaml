name: exponential
