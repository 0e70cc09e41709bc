"""Laws: functions of one argument that are learnt from data.

A kernel gets a law `k` as a function. It calls `k(s, order)` for a derivative, and `k.units(s, order)` for the change
of that with each of the law's coefficients, along a new first axis. So its slope by `k` has that axis too.
"""
