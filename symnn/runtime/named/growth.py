FIRST_DESIGN = (("tanh", (16, 16)),)
grow = None
