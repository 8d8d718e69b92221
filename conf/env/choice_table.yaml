name: choice_table
