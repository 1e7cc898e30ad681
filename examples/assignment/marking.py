"""The lecturer's copy, which is not handed out."""

from dataclasses import replace

import homework

transposing = replace(homework.transposing, hidden_shapes=[(1, 70), (67, 3)])
rectifying = replace(homework.rectifying, hidden_shapes=[(40, 5, 70), (3, 50, 1)])
