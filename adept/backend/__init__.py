"""Devices, dtypes and the array libraries behind them."""
