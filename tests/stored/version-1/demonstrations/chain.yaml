version: 1
skip_ahead: true
subgoals:
- {item: log, count: 8}
- item: planks
  count: 23
  make: ['craft:planks']
  uses: {log: 1}
- item: crafting_table
  count: 4
  make: ['craft:crafting_table']
  uses: {planks: 4}
- item: stick
  count: 6
  make: ['craft:stick']
  uses: {planks: 2}
- item: wooden_pickaxe
  count: 1
  make: ['place:crafting_table', 'nearbyCraft:wooden_pickaxe']
  uses: {planks: 3, stick: 2, crafting_table: 1}
- item: cobblestone
  count: 11
  prepare: ['equip:wooden_pickaxe']
  needs: [wooden_pickaxe]
- item: stone_pickaxe
  count: 1
  make: ['place:crafting_table', 'nearbyCraft:stone_pickaxe']
  uses: {cobblestone: 3, stick: 2, crafting_table: 1}
- item: iron_ore
  count: 3
  prepare: ['equip:stone_pickaxe']
  needs: [stone_pickaxe]
- item: furnace
  count: 1
  make: ['place:crafting_table', 'nearbyCraft:furnace']
  uses: {cobblestone: 8, crafting_table: 1}
- item: iron_ingot
  count: 3
  make: ['place:furnace', 'nearbySmelt:iron_ingot']
  uses: {iron_ore: 1, furnace: 1}
- item: iron_pickaxe
  count: 1
  make: ['place:crafting_table', 'nearbyCraft:iron_pickaxe']
  uses: {iron_ingot: 3, stick: 2, crafting_table: 1}
- item: diamond
  count: 1
  prepare: ['equip:iron_pickaxe']
  needs: [iron_pickaxe]
  reward: 1024.0
