"""From the text of a positions export to its accounts.

`rows` splits the text. `tables` finds the tables of an ordinary file, and `statements` those of a file in sections.
Both name the columns through `columns`, and give each row to `entries`. `accounts` picks what was asked for.
`completeness` and `repeats` refuse half an export, and one that is there twice.
"""
