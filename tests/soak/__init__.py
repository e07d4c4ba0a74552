"""The soak: agents trade on a whole deployment of real processes, while each part and each link fails in turn.

`run.py` sets the work going. What users and links see is noted in the structs of `record.py`, and `checks/` judges that
record afterwards. Only `deployment.py` and the harness, which start the processes, import any of the product.
"""
