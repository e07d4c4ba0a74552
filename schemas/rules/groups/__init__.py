"""From what each account of a group answers to the group's answer. Each begins with `MemberAnswers`."""
