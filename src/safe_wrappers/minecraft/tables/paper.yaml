# Table 1 of the HDQfD paper, as printed. No row stands still and chops, and `forward` always matches before
# `jump forward` does.
version: 1
always: {attack: 1}
actions:
  look down: {camera: [5, 0]}
  look up: {camera: [-5, 0]}
  turn right: {camera: [0, 5]}
  turn left: {camera: [0, -5]}
  forward: {forward: 1}
  jump forward: {forward: 1, jump: 1}
  left: {left: 1}
  right: {right: 1}
  back: {back: 1}
  jump: {jump: 1}
