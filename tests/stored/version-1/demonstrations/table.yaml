# The actions of the HDQfD authors' later code (ForgER), in the order in which it matches demonstrations.
# Its turn is 5 degrees on each of 4 ticks, and counts from 1.2 degrees a tick.
version: 1
always: {attack: 1}
threshold: 0.24
largest_axis: true
actions:
  look down: {camera: [20, 0]}
  look up: {camera: [-20, 0]}
  turn right: {camera: [0, 20]}
  turn left: {camera: [0, -20]}
  jump forward: {forward: 1, jump: 1}
  forward: {forward: 1}
  back: {back: 1}
  right: {right: 1}
  left: {left: 1}
  attack: {}
when:
  jump forward: {jump: 1}
