"""Does to a PTX function what ptxas would: contraction, convergence barriers, calls and registers."""
