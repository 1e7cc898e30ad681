"""From CUDA C or PTX to machine code and its listing. Nothing here needs a GPU."""
