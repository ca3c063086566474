declare module 'wav-decoder' {
  const wavDecoder: {
    decode: { sync(wav: ArrayBuffer, options: { symmetric: boolean }): { channelData: Float32Array[] } };
  };
  export default wavDecoder;
}
