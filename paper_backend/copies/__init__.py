"""Paper copies of real accounts.

`original` takes from a positions export what a paper account can hold, `starting_prices` prices that, and `opening`
makes an account's first state of the two. Each also tells, as remarks, where the copy differs from the file.
"""
