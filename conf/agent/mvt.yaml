name: mvt
