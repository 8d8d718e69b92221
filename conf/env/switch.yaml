name: switch
