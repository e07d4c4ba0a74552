"""From what each account of a group answers to the group's answer. `parts` is what they all begin with."""
